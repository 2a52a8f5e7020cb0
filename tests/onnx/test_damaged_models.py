import os
import sys

import numpy as np
import pytest

from support import node_model
from support.build import call
from support.damage import SCHEMAS, load_and_run


def test_damaged_backend_cases_give_errors_or_results():
    """In a new interpreter, which forks more quickly than pytest's."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = call(sys.executable, "-m", "support.damage", "--count", 1500, env=environment)
    assert "1500 damaged copies, 0 faults" in output


@pytest.mark.parametrize("count", [0, 1])
def test_every_operator_survives_having_too_few_inputs(count):
    x = np.ones((1, 2, 4), np.float32)
    for schema in SCHEMAS.values():
        if schema.min_input > count:
            model, feeds = node_model(schema.name, [x] * count, domain=schema.domain)
            load_and_run(model.SerializeToString(), feeds)
