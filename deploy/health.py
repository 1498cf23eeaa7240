#!/usr/bin/env python3
"""Exits 0 if `fedmtl serve --health-port PORT` is serving on this machine. Takes PORT."""

import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

_, port = sys.argv
with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
    try:
        answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=5)
    except grpc.RpcError as error:
        sys.exit(f"The coordinator does not answer on port {port}: {error.code().name}")
sys.exit(answer.status != HealthCheckResponse.SERVING)
