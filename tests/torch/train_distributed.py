"""One of two processes under torchrun. Each compares itself with eager on the joint batch."""

import copy
import os

import torch
from torch import distributed, nn

from sardonyx.torch import Backend


class Net(nn.Sequential):
    """Dynamo would not compile a bare `nn.Sequential` under DistributedDataParallel."""

    def forward(self, x):
        for layer in self:
            x = layer(x)
        return x


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
distributed.init_process_group("gloo")
torch.manual_seed(0)
head = [nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 300)]
model = Net(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), *head)
alone = copy.deepcopy(model)
batches = torch.randn(3, 8, 1, 6, 6)

backend = Backend()
# The last layer fills a bucket, so Dynamo splits the graph there.
parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
compiled = torch.compile(parallel, backend=backend)
train(compiled, batches.chunk(2, dim=1)[distributed.get_rank()])
train(alone, batches)
torch.testing.assert_close(model.state_dict(), alone.state_dict())
assert backend.report.runs["backward"] == 2 * len(batches)
print("the weights agree")
distributed.destroy_process_group()
