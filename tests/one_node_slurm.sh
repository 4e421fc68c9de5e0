#!/usr/bin/env bash
# Runs a one-node Slurm in the folder $1, on the loopback ports $2 and $3, until it is killed.
# It needs Debian's slurmctld, slurmd, slurm-client and munge, and must run as root.
set -euo pipefail
folder=$1
host=$(hostname -s)
mkdir -p "$folder"/{state,spool}
mungekey --create --keyfile "$folder/munge.key"
cat > "$folder/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
KillWait=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
# Slurm shares out two named pipes as if they were GPUs.
mkfifo "$folder"/gpu{0,1}
echo "Name=gpu File=$folder/gpu[0-1]" > "$folder/gres.conf"

export SLURM_CONF=$folder/slurm.conf
trap 'kill $(jobs -p)' EXIT
munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" &
until [ -S "$folder/munge.socket" ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
