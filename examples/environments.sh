# Sourced by the examples in which Spark writes, and another environment trains with no Java or PySpark.
source "$(dirname "${BASH_SOURCE[0]}")/../bin/launch.sh"
environments=$root/.venv-example
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

install() {
  local environment=$environments/$1
  shift
  [ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
}
pinned() { sed 's/\[.*\]//' "$root/requirements-dev.txt" | grep -E "^($1)=="; }

loopback=$([ "$(uname)" = Darwin ] && echo lo0 || echo lo)
with_spark() { SPARK_LOCAL_IP=127.0.0.1 PYTHONPATH=$root/python "$environments/spark/bin/python" "$@"; }
alone() { env -i PATH="$environments/train/bin" OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME="$loopback" "$@"; }

echo "== Two Python environments. The first run downloads PySpark and torch, which take 7 GB."
install spark $(pinned 'numpy|pandas|pyarrow|pyspark')
# TORCH_FROM names an environment that lends its packages, which saves the download of torch.
if [ -n "${TORCH_FROM:-}" ]; then
  site() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
  install train pip
  site "$TORCH_FROM" >"$(site "$environments/train")/lent.pth"
else
  install train $(pinned torch)
fi
# With no Maven on its PATH, pip builds the package without the jars.
PATH=$environments/train/bin install train "$root/python"
alone python -c 'import importlib.util as u, shutil; assert not (shutil.which("java") or u.find_spec("pyspark"))'
