# The real nvcc needs a real host compiler.
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install -y --no-install-recommends g++
apt-get clean
