# Analepsis on machines that you reach by ssh: `ray up cluster/own_machines.yaml`, from the
# project's root. Fill in `provider` and `auth`. See docs/cluster.md.
cluster_name: analepsis
auth_mode: token

# Addresses, not names, at which the machines reach each other. One machine: `worker_ips: []`.
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

# The key is copied to the head, which sets up the workers. Make one for this alone.
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/analepsis

# Named one by one: Ray reads all of a mounted folder, and `.` would bring .venv, data and runs.
file_mounts:
  ~/analepsis/analepsis: analepsis
  ~/analepsis/cluster: cluster
  ~/analepsis/planners: planners
  ~/analepsis/rl: rl
  ~/analepsis/serve: serve
  ~/analepsis/stories: stories
  ~/analepsis/basics: basics
  ~/analepsis/tune: tune
  ~/analepsis/constraints.txt: constraints.txt
  ~/analepsis/pyproject.toml: pyproject.toml
  ~/analepsis/LICENSE: LICENSE
  ~/analepsis/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/analepsis/cluster/setup.sh

# Each node takes the address at which ssh reached it, as the head knows it by that one.
worker_start_ray_commands:
  - >-
    bash ~/analepsis/cluster/start.sh ray start --address=$RAY_HEAD_IP:6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)

# The storage is a folder on the head, or an s3:// URI. With this provider, Ray 2.61's newer
# autoscaler takes the head for gone and never starts a worker, so the older one is used.
head_start_ray_commands:
  - >-
    ANALEPSIS_STORAGE=~/analepsis RAY_enable_autoscaler_v2=0
    bash ~/analepsis/cluster/start.sh ray start --head --port=6379 --dashboard-host=127.0.0.1
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --autoscaling-config=~/ray_bootstrap_config.yaml
