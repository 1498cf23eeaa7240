"""FedAvg with no training and no evaluation, as an app for Flower's recommended runtime."""

from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@server.main()
def coordinate(grid: Grid, context: Context) -> None:
    config = context.run_config
    with Path(config["rounds"]).open("ab", buffering=0) as rounds:

        def close_round(replies: list[RecordDict], _: str) -> MetricRecord:
            if len(replies) < config["sites"]:
                raise RuntimeError("a SuperNode did not answer")
            rounds.write(b"\n")
            return MetricRecord()

        strategy = FedAvg(
            fraction_evaluate=0,
            min_train_nodes=config["sites"],
            min_available_nodes=config["sites"],
            train_metrics_aggr_fn=close_round,
        )
        strategy.start(grid, ArrayRecord([np.ones(config["size"])]), num_rounds=1_000)


@client.train()
def echo(message: Message, context: Context) -> Message:
    content = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)
