"""The cluster files, against the schemas of what will read them. Nothing here is launched."""

import json
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import botocore.session
import kubernetes_validate
import pytest
import yaml
from botocore.validate import validate_parameters
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema

from serve.application import NOT_SPOT
from serve.settings import ServerSettings

ROOT = Path(__file__).parents[2]
AWS, OWN = "ray_cluster.yaml", "cluster/own_machines.yaml"
JOB, SERVICE = "cluster/kuberay/ray-job.yaml", "cluster/kuberay/ray-service.yaml"


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def launched(name):
    """With Ray's defaults merged in, as `ray up` sees it."""
    return prepare_config(read(name))


def ray_cluster(name):
    spec = read(name)["spec"]
    return spec["rayClusterSpec" if name == JOB else "rayClusterConfig"]


def needed_to_install():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    return {*packages, project["project"]["readme"], "pyproject.toml", "constraints.txt", "LICENSE"}


def marks(config):
    """For each type of worker, its fewest nodes and its resources but for CPUs and memory."""
    return {
        name: (node["min_workers"], node["resources"].keys() - {"CPU", "memory"})
        for name, node in config["available_node_types"].items()
        if name != config["head_node_type"]
    }


FROM_ZERO = {"learner": (0, {"GPU", "learner"}), "rollout": (0, {"GPU", "rollout"})}


@pytest.mark.parametrize("name", [AWS, OWN])
class TestLauncherFiles:
    def test_pass_rays_schema(self, name):
        validate_config(launched(name))

    def test_inherit_no_nightly_ray_and_no_stop_by_name(self, name):
        config = launched(name)
        for role in ("head", "worker"):
            assert config[f"{role}_setup_commands"] == ["bash ~/analepsis/cluster/setup.sh"]
            [start] = config[f"{role}_start_ray_commands"]
            assert "cluster/start.sh ray start" in start and "ray stop" not in start

    def test_need_a_token_and_keep_the_dashboard_on_loopback(self, name):
        config = launched(name)
        assert config["auth_mode"] == "token"
        assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][0]

    def test_send_the_code_and_nothing_else(self, name):
        mounts = launched(name)["file_mounts"]
        assert mounts == {f"~/analepsis/{path}": path for path in needed_to_install()}
        assert all((ROOT / path).exists() for path in mounts.values())


def test_aws_scales_from_zero_with_only_the_rollouts_on_spot():
    config = launched(AWS)
    nodes = config["available_node_types"]
    assert marks(config) == FROM_ZERO and "GPU" not in nodes["head"]["resources"]
    assert config["max_workers"] == sum(node["max_workers"] for node in nodes.values())
    spot = [name for name, node in nodes.items() if "InstanceMarketOptions" in node["node_config"]]
    assert spot == ["rollout"] and config["provider"]["availability_zone"].count(",") >= 1
    assert nodes["rollout"]["labels"] == {"ray.io/market-type": "spot"}
    for deployment in read("serve/config.yaml")["applications"][0]["deployments"][1:]:
        assert deployment["ray_actor_options"]["label_selector"] == NOT_SPOT
    assert config["provider"]["cache_stopped_nodes"] is False


def test_aws_keeps_rays_security_group_which_opens_only_ssh():
    from ray.autoscaler._private.aws.config import _create_default_inbound_rules

    config = launched(AWS)
    extra = config["provider"].get("security_group", {}).get("IpPermissions")
    rules = _create_default_inbound_rules(["own"], extra)
    outside = [rule for rule in rules if "UserIdGroupPairs" not in rule]
    assert [(rule["FromPort"], rule["ToPort"]) for rule in outside] == [(22, 22)]
    for node in config["available_node_types"].values():
        assert not node["node_config"].keys() & {"SecurityGroupIds", "NetworkInterfaces"}


def test_aws_nodes_are_requests_that_ec2_knows():
    """Ray's schema lets anything through under node_config."""
    ec2 = botocore.session.get_session().get_service_model("ec2")
    request = ec2.operation_model("RunInstances").input_shape
    template = yaml.load((ROOT / "cluster/aws_account.yaml").read_text(), yaml.BaseLoader)
    profiles = {
        resource["Properties"].get("InstanceProfileName")
        for resource in template["Resources"].values()
    }
    for node in launched(AWS)["available_node_types"].values():
        machine = node["node_config"]
        validate_parameters(machine | {"MinCount": 1, "MaxCount": 1}, request)
        assert machine["InstanceType"] in request.members["InstanceType"].enum
        assert machine["IamInstanceProfile"]["Name"] in profiles


@pytest.mark.parametrize("script", ["setup.sh", "start.sh"])
def test_the_scripts_parse(script):
    subprocess.run(["bash", "-n", ROOT / "cluster" / script], check=True)


@pytest.mark.parametrize("name", [JOB, SERVICE])
def test_kuberay_pods_pass_the_kubernetes_schema(name):
    cluster = ray_cluster(name)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod"} | group["template"]
        kubernetes_validate.validate(pod, "1.34", strict=True)
    assert cluster["rayVersion"] == version("ray")
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["enableInTreeAutoscaling"] and cluster["autoscalerOptions"]["version"] == "v2"


@pytest.mark.parametrize(
    ("name", "workers"), [(JOB, FROM_ZERO), (SERVICE, {"replicas": (0, {"GPU"})})]
)
def test_rays_autoscaler_reads_the_kuberay_groups(name, workers):
    resource = {"metadata": {"name": "any", "namespace": "any"}, "spec": ray_cluster(name)}
    assert marks(_derive_autoscaling_config_from_ray_cr(resource)) == workers


def test_the_kuberay_job_is_told_of_its_groups():
    cluster = {"metadata": {"name": "any", "namespace": "any"}, "spec": ray_cluster(JOB)}
    [head] = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    told = yaml.safe_load({e["name"]: e["value"] for e in head["env"]}["ANALEPSIS_NODE_TYPES"])
    kinds = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert set(told) == {group["groupName"] for group in cluster["spec"]["workerGroupSpecs"]}
    for name, kind in told.items():
        assert kind["resources"].items() <= kinds[name]["resources"].items()
        assert kind["max_workers"] == kinds[name]["max_workers"]


def test_the_service_passes_serves_schema_and_has_a_key_on_every_pod():
    config = ServeDeploySchema(**yaml.safe_load(read(SERVICE)["spec"]["serveConfigV2"]))
    [application] = config.applications
    [tested] = read("serve/config.yaml")["applications"]
    assert application.import_path == tested["import_path"]
    assert application.args.keys() <= ServerSettings.model_fields.keys()
    assert {each.name for each in application.deployments} <= {
        each["name"] for each in tested["deployments"]
    }
    cluster = ray_cluster(SERVICE)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert "ANALEPSIS_API_KEY" in json.dumps(group["template"]["spec"]["containers"][0]["env"])


def test_the_image_gets_the_code_and_nothing_else():
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed_to_install()
