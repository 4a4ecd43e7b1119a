# A cluster of EC2 machines for Ray's VM launcher. Set the image, the region, the AMI and the instance profiles, then:
#   ray up cluster/aws.yaml           # also gives the nodes your ~/.ray/auth_token
#   ray dashboard cluster/aws.yaml    # forwards 127.0.0.1:8265 over SSH, for `cl-ray submit`
#
# Ray's default AMI has a driver that is too old. Use one with Docker, NVIDIA's container toolkit and driver 580 or
# later, such as the newest "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)" of your region.
cluster_name: cl-ray
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: cl-ray:0.2.0
  container_name: cl-ray
  run_options: [--user=root, --ulimit nofile=65536:65536] # The launcher writes into the container as root.
  worker_run_options: [--gpus=all, --shm-size=8g] # Loaders pass their batches through shared memory.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # So that jobs wait for the GPU workers.
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &ami ami-REPLACE-ME
      # With access to EC2 and the bucket, and iam:PassRole for the workers' role, which Ray's default profile lacks.
      IamInstanceProfile: {Name: cl-ray-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *ami
      InstanceMarketOptions: {MarketType: spot} # A job on a reclaimed machine resumes from its checkpoint.
      IamInstanceProfile: {Name: cl-ray-worker} # With access to the bucket.
      BlockDeviceMappings: *disk

# The image has everything.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address="$RAY_HEAD_IP:6379"
