#!/usr/bin/env bash
# Builds tensorbuf and installs it under PREFIX, with a plugin for each SDK that is found.
set -euo pipefail
if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
  echo "usage: tools/install.sh PREFIX" >&2
  exit 2
fi
prefix=$(realpath --canonicalize-missing -- "$1")
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh

mkdir -p "$prefix"
for folder in "$prefix" "$prefix"/{bin,include,lib,share}; do
  if [[ -e $folder && ! (-d $folder && -w $folder) ]]; then
    echo "Cannot install into $folder: it is not a folder that $(id -un) may write to." >&2
    exit 1
  fi
done

need_build_tools
need_dlpack
need_debian patchelf
bazel build //tools/package:tree
cd "$(bazel info bazel-bin)/tools/package/tree"

# `install` replaces a file and does not write into it, so running programs keep their library.
find . -type f ! -name libtbuf.so -print0 | while IFS= read -r -d '' file; do
  if [[ $file == ./bin/* ]]; then mode=755; else mode=644; fi
  install -D --mode=$mode "$file" "$prefix/$file"
done
# Bazel's cache may have turned the tree's link into a copy.
ln --symbolic --force libtbuf.so.1 "$prefix/lib/libtbuf.so"
echo "Installed $("$prefix/bin/tbuf" --version) in $prefix"
