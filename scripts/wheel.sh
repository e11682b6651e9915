#!/usr/bin/env bash
# Builds dist/din-*.whl: the Python package, the commands, the CUDA back end wherever there is a toolkit, and the
# libraries that they need. It serves Python 3.10 and later, on any Linux whose glibc is as new as its name says.
#
#   scripts/wheel.sh [CMAKE_OPTION...]
#
# ccache serves it from your own build if you give the options that it had, such as -DDIN_WERROR=ON.
source "$(dirname "$0")/common.sh"
if [[ ${1:-} == --help || ${1:-} == -h ]]; then sed -n '2,7s/^# \?//p' scripts/wheel.sh; exit; fi

scripts/build.sh packages
install_missing python3-venv
tools=$PWD/build/wheel-tools
[[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
export PATH=$tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install -q --no-compile auditwheel patchelf 'pyarrow>=21' 'scikit-build-core>=0.10' wheel
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# ccache knows an object again only under the same name of the compiler and the same relative paths.
CXX=${CXX:-c++} CMAKE_ARGS="$*" CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} \
  pip wheel -q --no-deps --no-build-isolation --config-settings build-dir=build-wheel --wheel-dir "$work/plain" .

# cuBLAS comes from NVIDIA's own wheel, and MPI must be the one that starts the ranks. `auditwheel show` follows those
# two as well, so it names a narrower platform than the tag, which this step works out from the wheel's own files.
auditwheel repair --exclude 'libcublas*' --exclude 'libmpi*' --zip-compression-level 0 --wheel-dir "$work/repaired" \
  "$work"/plain/*.whl 2>"$work/log" || { cat "$work/log" >&2; exit 1; }

# The licence of each library that was copied in, or compiled in, goes with it.
wheel unpack --dest "$work/files" "$work"/repaired/*.whl >/dev/null
files=$(echo "$work"/files/*)
licences=$(echo "$files"/*.dist-info)/licenses
copied=$(find "$files/din.libs" -type f -printf '*/%f\n' | sed -E 's/-[0-9a-f]{8}\.so/.so/' | xargs dpkg -S | cut -d : -f 1)
for package in $copied libboost-dev libcli11-dev libjs-chart.js librandom123-dev libxxhash-dev nlohmann-json3-dev; do
  install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package"
done
mkdir -p dist
rm -f dist/din-*.whl
wheel pack --dest-dir dist "$files" >/dev/null
du -h dist/din-*.whl
