# Analepsis on AWS: `ray up ray_cluster.yaml`, from this folder. docs/cluster.md has every step.
# Put your bucket's name in the last block. This file has not been run on AWS.
cluster_name: analepsis
auth_mode: token
max_workers: 6
idle_timeout_minutes: 5

# Ray makes a security group that lets in ssh, and the nodes' traffic among themselves.
provider:
  type: aws
  region: us-west-2
  # The zones that have g5 machines. Ray tries the next when one has none to spare.
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  # Terminate nodes. Ray would only stop them, and their disks would still be billed.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The resources `learner` and `rollout` mark the nodes on which a job puts each role.
# The instance profiles come from cluster/aws_account.yaml.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8}
    node_config: &node
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: analepsis-head}
      # AWS's newest Ubuntu 24.04 with NVIDIA's driver, in any region. An AMI's id pins it.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

  # On demand: losing a learner costs the steps since the last checkpoint.
  learner:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4, learner: 1}
    node_config:
      <<: *node
      InstanceType: g5.12xlarge
      IamInstanceProfile: {Name: analepsis-worker}

  # Spot: an actor holds nothing that the learners cannot send again.
  rollout:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1, rollout: 1}
    labels: {ray.io/market-type: spot}  # The server keeps off these nodes.
    node_config:
      <<: *node
      InstanceType: g5.2xlarge
      IamInstanceProfile: {Name: analepsis-worker}
      InstanceMarketOptions: {MarketType: spot}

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
# Ray's default installs an unpinned boto3.
head_setup_commands: []

worker_start_ray_commands:
  - bash ~/analepsis/cluster/start.sh ray start --address=$RAY_HEAD_IP:6379

head_start_ray_commands:
  - >-
    ANALEPSIS_STORAGE=s3://YOUR-BUCKET
    bash ~/analepsis/cluster/start.sh ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
