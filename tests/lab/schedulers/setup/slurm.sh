export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge openssh-client
apt-get clean
systemctl disable slurmctld slurmd
