"""FedAvg with no training and no evaluation, on Flower's `start_server` and `start_client`.

flower_direct.py serve ADDRESS ROUNDS_FILE SITES SIZE
flower_direct.py join ADDRESS
"""

import sys
from pathlib import Path

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import Config, Metrics, NDArrays, ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg


class Echo(NumPyClient):
    def fit(self, parameters: NDArrays, config: Config) -> tuple[NDArrays, int, Metrics]:
        return parameters, 1, {}


def serve(address: str, file: str, sites: str, size: str) -> None:
    with Path(file).open("ab", buffering=0) as rounds:

        def close_round(_: object) -> Metrics:
            rounds.write(b"\n")
            return {}

        strategy = FedAvg(
            fraction_evaluate=0,
            min_fit_clients=int(sites),
            min_available_clients=int(sites),
            accept_failures=False,
            initial_parameters=ndarrays_to_parameters([np.ones(int(size))]),
            fit_metrics_aggregation_fn=close_round,
        )
        start_server(server_address=address, config=ServerConfig(100_000), strategy=strategy)


def join(address: str) -> None:
    start_client(server_address=address, client=Echo().to_client(), insecure=True)


if __name__ == "__main__":
    role, *words = sys.argv[1:]
    if role == "serve":
        serve(*words)
    else:
        join(*words)
