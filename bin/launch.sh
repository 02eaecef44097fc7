# Sourced by the commands beside it: builds a module if its sources changed, and runs a class.
# SPARK_LINE=3.5 picks Spark 3.5, and JAVA_OPTS adds JVM options.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build() {
  local module=$1 line=${SPARK_LINE:-4} profile=
  case $line in
    4) ;;
    3.5) profile=-Pspark-3.5 ;;
    *) echo "SPARK_LINE is \"$line\". Use 4 or 3.5." >&2; exit 2 ;;
  esac
  built=$root/$module/target/spark-$line
  if [ ! -f "$built/launched" ] || [ -n "$(find "$root"/pom.xml "$root"/*/pom.xml "$root"/*/src/main \
    -newer "$built/launched" -print -quit)" ]; then
    echo "Building for Spark $line. The first build downloads Spark and torch, about 600 MB." >&2
    mvn -B -q -f "$root/pom.xml" $profile -pl "$module" -am -Dmaven.test.skip package >&2
    touch "$built/launched"
  fi
}

launch() {
  build "$1"
  local main=$2
  shift 2
  SPARK_LOCAL_IP=127.0.0.1 exec "${JAVA_HOME:+$JAVA_HOME/bin/}java" "@$root/bin/jvm.options" \
    "-Dlog4j2.configurationFile=$root/bin/log4j2.properties" ${JAVA_OPTS:-} \
    -cp "$built/classes:$(cat "$built/classpath")" "$main" "$@"
}
