#!/bin/sh
# Installs the Mesos master and a framework for it into DIR, and marks it with DIR/.installed.
# Mesos publishes its master only inside its scheduler driver for Python 2.7.
# usage: install-mesos.sh DIR REQUIREMENTS
set -eu

dir=$1 requirements=$2 scripts=$(dirname "$0")

. "$scripts/claim.sh"

rm -rf "$dir"
mkdir "$dir"
echo "installing $(basename "$dir")"
"$scripts/install.sh" "$dir/python" python=2.7.15 openssl=1.0.2u libcurl=7.64.0 pip=20.1.1
"$scripts/install-debs.sh" "$dir/debian" 'libsvn1=1.14.2-*' 'libapr1=1.7.2-*' 'libaprutil1=1.6.3-*' 'libutf8proc2=2.8.0-*' 'libsasl2-2=2.1.28*'

# This Python was built by a compiler that is not here.
export CC=cc CFLAGS=-O0 LDSHARED='cc -shared' PYTHONWARNINGS=ignore
pip_install() { "$dir/python/bin/python" -m pip install --quiet --disable-pip-version-check --no-python-version-warning --no-deps --no-cache-dir "$@"; }
pip_install setuptools==44.1.1 Cython==0.29.37 pytest-runner==5.2
pip_install --requirement "$requirements"
# The driver is an egg, which pip cannot install.
"$dir/python/bin/python" -m easy_install --quiet --no-deps mesos.scheduler==1.11.0 mesos.interface==1.11.0
touch "$dir/.installed"
