#!/usr/bin/env bash
# Builds every package from the last commit, removes its sources and its build, and uses what is left.
#
#   scripts/package_check.sh [CMAKE_OPTION...]
#
# It installs nothing outside a temporary folder but what a build needs. It builds the engine three times, and ccache
# serves all three from your own build if you give the options that it had, such as -DDIN_WERROR=ON.
source "$(dirname "$0")/common.sh"
if [[ ${1:-} == --help || ${1:-} == -h ]]; then sed -n '2,7s/^# \?//p' scripts/package_check.sh; exit; fi

scripts/build.sh packages
install_missing dpkg-dev file git python3-venv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q . "$work/source"
cd "$work"

source/scripts/build.sh release "$@"
cmake --install source/build --prefix installed >/dev/null
(cd source/build && cpack >/dev/null)
mkdir tarball && tar -xf source/build/packages/*.tar.gz -C tarball --strip-components 1
dpkg-deb --field source/build/packages/din_*.deb Depends
dpkg-deb --extract source/build/packages/din_*.deb deb
for how in wheel git; do python3 -m venv $how; done
source/scripts/wheel.sh "$@"
wheel/bin/pip install -q "$(echo source/dist/din-*.whl)[cuda]"
# ccache knows an object again only under the same name of the compiler and the same relative paths.
export CXX=${CXX:-c++} SKBUILD_BUILD_DIR=build CMAKE_ARGS="$*"
git/bin/pip install -q "git+file://$work/source"
rm -rf source

for prefix in "$work"/{installed,tarball,deb/usr}; do
  rm -rf rows example
  "$prefix/bin/din_synth" --config synthetic.json --output rows
  "$prefix/bin/din_train" --config rows/config.json --set train.steps=50 --output rows/run
  "$prefix/bin/din_score" --model rows/run --input rows/test.tsv --output rows/scores.parquet
  "$prefix/bin/din_export" --model rows/run --output rows/model.onnx
  cmake -S "$prefix/share/doc/din/examples/library" -B example -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
  cmake --build example >/dev/null
  example/score_in_c rows/run
  example/rank_in_cpp rows/run
done
for how in wheel git; do
  $how/bin/python - <<'END'
import din
model = din.train("rows/config.json", "trained", set={"train.steps": 50}, force=True).load()
print(model.score({name: [""] for name in model.columns}))
END
  $how/bin/din_score --model trained --input rows/test.tsv --output scores.parquet
  cmp {trained,rows/run}/model/weights.safetensors
done
# The CUDA back end must find NVIDIA's libraries in their wheels.
for module in wheel/lib/python*/site-packages/din/lib/libdin_cuda.so; do
  [[ ! -e $module ]] || env -u LD_LIBRARY_PATH ldd "$module" | grep "libcublas.so.*site-packages/"
done
echo "Every package works."
