# Sourced by the Python examples, each of which calls one of the two prepare functions.
# TORCH_FROM names an environment that lends its packages, which saves the download of torch.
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
site() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

install_torch_and_package() {
  if [ -n "${TORCH_FROM:-}" ]; then
    install "$1" pip
    site "$TORCH_FROM" >"$(site "$environments/$1")/lent.pth"
  else
    install "$1" $(pinned torch)
  fi
  # With no Maven on its PATH, pip builds the package without the jars.
  PATH=$environments/$1/bin install "$1" "$root/python"
}

# Spark writes in one environment, and another trains with no Java or PySpark.
prepare_spark_and_alone() {
  echo "== Two Python environments. The first run downloads PySpark and torch, which take 7 GB."
  install spark $(pinned 'numpy|pandas|pyarrow|pyspark')
  install_torch_and_package train
  alone python -c 'import importlib.util as u, shutil; assert not (shutil.which("java") or u.find_spec("pyspark"))'
}
loopback=$([ "$(uname)" = Darwin ] && echo lo0 || echo lo)
with_spark() { SPARK_LOCAL_IP=127.0.0.1 PYTHONPATH=$root/python "$environments/spark/bin/python" "$@"; }
alone() { env -i PATH="$environments/train/bin" OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME="$loopback" "$@"; }

# The examples on pretrained models share one environment, which has PySpark, torch, transformers and no
# jar. The argument names more packages of requirements-dev.txt, as in 'soundfile|soxr'.
prepare_models() {
  echo "== A Python environment. The first run downloads PySpark and torch, which take 7 GB."
  install_torch_and_package models
  install models $(pinned "jinja2|numpy|pandas|pyarrow|pyspark|tokenizers|transformers${1:+|$1}")
}
with_models() {
  local python=$environments/models/bin/python
  SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$python HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1 \
    "$python" "$@"
}
