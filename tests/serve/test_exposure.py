"""Who can reach a server that has no API key."""

import grpc
import psutil
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", ["", "v1/models", "docs", "metrics"])
def test_a_web_page_cannot_lend_the_server_its_name(server, path):
    for host in ("rebound.test", "localhost.rebound.test:80", "127.0.0.1.rebound.test"):
        assert server.call(path, headers={"Host": host}).refused(400, words="--allow-host")
    for host in ("localhost:80", "[::1]:80", "192.0.2.7", "Stories.proxy.test"):
        assert server.call(path, headers={"Host": host}).status == 200


def listening(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def test_every_port_is_on_loopback(server):
    family = [server.process, *server.process.children(recursive=True)]
    addresses = {address.ip for process in family for address in listening(process)}
    assert "127.0.0.1" in addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


@pytest.mark.parametrize("deployment", ["Ingress", "BPOT"])
@pytest.mark.parametrize("token", [[], [("authorization", "Bearer guessed")]])
def test_a_replica_refuses_a_call_without_rays_token(server, deployment, token):
    [replica], codes = server.replicas(deployment), set()
    for address in listening(replica):
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"127.0.0.1:{address.port}", options) as channel:
            call = channel.unary_unary("/ray.serve.ASGIService/HandleRequest")
            with pytest.raises(grpc.RpcError) as refusal:
                call(b"", timeout=10, metadata=token)
        codes.add(refusal.value.code())
    # Its other port is Ray's own, which has no such service.
    assert codes - {grpc.StatusCode.UNIMPLEMENTED} == {grpc.StatusCode.UNAUTHENTICATED}
