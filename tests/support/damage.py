"""Damaged copies of models, which must give an error or a result, and never a crash or a hang.

usage: python -m support.damage [--first SEED] [--count N] [--save FOLDER] [MODEL INPUTS.npz ...]

Without files it damages the backend cases. Each copy depends only on its seed, and is tried in a
child process with caps on processor time and memory.
"""

import argparse
import contextlib
import functools
import os
import pickle
import random
import resource
import signal
import sys
import threading
import traceback
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, defs, helper, numpy_helper

import sardonyx
from support.backend_cases import load_cases
from support.build import SANITIZED

INTEGERS = [0, 1, -1, 2, -2, 3, 4, 5, 7, 17, 64, 65, 1000, -1000, 2**16]
INTEGERS += [2**31 - 1, 2**31, -(2**31), 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e10, 1e30, -1e30, np.inf, -np.inf, np.nan]
DTYPES = ["f4", "f8", "f2", "i8", "i4", "i1", "u1", "u8", "?", "O"]
SCHEMAS = {schema.name: schema for schema in sorted(defs.get_all_schemas(), key=lambda s: s.name)}

MOST_BYTES = 512 << 20
SECONDS_TO_CANCEL = 1
SECONDS_TO_HANG = 20
COPIES_PER_CHILD = 200


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from graphs_of(attribute.g)


class Damage:
    """Changes a model and its feeds in place. A change that finds nothing to work on raises."""

    def __init__(self, model, feeds, rng):
        self.model, self.feeds, self.rng = model, feeds, rng
        self.graph = rng.choice(list(graphs_of(model.graph)))

    def apply(self):
        changes = [self.attribute, self.new_attribute, self.feed, self.feed, self.feed]
        changes += [self.initializer, self.wiring, self.operator, self.declaration, self.freeze]
        wanted = self.rng.choice([1, 1, 2, 2, 3, 5])
        for _ in range(4 * wanted):
            with contextlib.suppress(
                IndexError, ValueError, TypeError, OverflowError, RuntimeError
            ):
                self.rng.choice(changes)()
                wanted -= 1
            if wanted == 0:
                break

    def edit_list(self, items, values):
        way = self.rng.randrange(6)
        if way == 0:
            items.append(self.rng.choice(values))
        elif way == 1:
            del items[self.rng.randrange(len(items)) :]
        elif way == 2:
            items[:] = [self.rng.choice(values)] * len(items)
        else:
            items[self.rng.randrange(len(items))] = self.rng.choice(values)

    def edit_array(self, array):
        way = self.rng.randrange(5)
        if way == 0:
            dtype = self.rng.choice(DTYPES)
            return array.astype(str).astype(object) if dtype == "O" else array.astype(dtype)
        if way <= 2:
            shape = list(array.shape)
            self.edit_list(shape, [0, 0, 1, 1, 2, 3, 5, 17])
            if np.prod(shape) > 1 << 22:
                raise ValueError
            return np.resize(array, shape)
        array = array.copy()
        value = np.array(self.rng.choice(INTEGERS if array.dtype.kind in "iub" else FLOATS))
        where = self.rng.randrange(array.size) if way == 3 else slice(None)
        array.flat[where] = str(value) if array.dtype.kind == "O" else value.astype(array.dtype)
        return array

    def edit_tensor(self, tensor):
        array = self.edit_array(numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def attribute(self):
        node = self.rng.choice([node for node in self.graph.node if node.attribute])
        attribute = self.rng.choice(node.attribute)
        match attribute.type if self.rng.random() < 0.9 else None:
            case AttributeProto.INT:
                attribute.i = self.rng.choice(INTEGERS)
            case AttributeProto.FLOAT:
                attribute.f = self.rng.choice(FLOATS)
            case AttributeProto.INTS:
                self.edit_list(attribute.ints, INTEGERS)
            case AttributeProto.FLOATS:
                self.edit_list(attribute.floats, FLOATS)
            case AttributeProto.STRINGS:
                self.edit_list(attribute.strings, [b"", b"\xff", *attribute.strings[:9]])
            case AttributeProto.STRING:
                letters = list(attribute.s)
                self.edit_list(letters, [*letters, *b".,->\xff"])
                attribute.s = bytes(letters)
            case AttributeProto.TENSOR:
                self.edit_tensor(attribute.t)
            case _:
                node.attribute.remove(attribute)

    def new_attribute(self):
        node = self.rng.choice([node for node in self.graph.node if node.op_type in SCHEMAS])
        name, formal = self.rng.choice(sorted(SCHEMAS[node.op_type].attributes.items()))
        kind = formal.type.name
        if not kind.startswith(("INT", "FLOAT")) or name in (a.name for a in node.attribute):
            raise ValueError
        values = self.rng.choices(FLOATS if "FLOAT" in kind else INTEGERS, k=4)
        value = values[: self.rng.choice([1, 2, 2, 4])] if kind.endswith("S") else values[0]
        node.attribute.append(helper.make_attribute(name, value))

    def fed_tensor(self):
        inputs = self.model.graph.input
        return self.rng.choice([i for i in inputs if type(self.feeds.get(i.name)) is np.ndarray])

    def feed(self):
        info = self.fed_tensor()
        array = self.feeds[info.name] = self.edit_array(self.feeds[info.name])
        shape = self.rng.choice([array.shape, array.shape, [None] * array.ndim, None])
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        info.CopyFrom(helper.make_tensor_value_info(info.name, dtype, shape))

    def freeze(self):
        info = self.fed_tensor()
        array = self.feeds.pop(info.name)
        self.model.graph.initializer.append(numpy_helper.from_array(array, info.name))
        self.model.graph.input.remove(info)

    def initializer(self):
        tensor = self.rng.choice(self.graph.initializer)
        if self.rng.random() < 0.1:
            self.edit_list(tensor.dims, INTEGERS)
        else:
            self.edit_tensor(tensor)

    def wiring(self):
        node = self.rng.choice(self.graph.node)
        names = ["", *(name for other in self.graph.node for name in other.input)]
        if self.rng.random() < 0.8:
            self.edit_list(node.input, names)
        else:
            self.edit_list(node.output, ["", "extra", self.rng.choice(names)])

    def operator(self):
        if self.rng.random() < 0.5:
            self.rng.choice(self.model.opset_import).version = self.rng.randint(1, 25)
        else:
            schema, node = self.rng.choice(list(SCHEMAS.values())), self.rng.choice(self.graph.node)
            node.op_type, node.domain = schema.name, schema.domain

    def declaration(self):
        tensor = self.rng.choice([*self.graph.input, *self.graph.output]).type.tensor_type
        if self.rng.random() < 0.3:
            tensor.elem_type = self.rng.randrange(30)
        else:
            self.rng.choice(tensor.shape.dim).dim_value = self.rng.choice(INTEGERS)


def damaged_copy(originals, seed):
    """`originals` has functions that each give a new model and its feeds."""
    rng = random.Random(seed)
    model, feeds = rng.choice(originals)()
    if rng.random() < 0.9:
        with warnings.catch_warnings(action="ignore"):
            Damage(model, feeds, rng).apply()
        return model.SerializeToString(), feeds
    content = bytearray(model.SerializeToString())
    for _ in range(rng.randint(1, 4)):
        content[rng.randrange(len(content))] = rng.randrange(256)
    return bytes(content), feeds


def load_and_run(content, feeds):
    """An EngineError passes through, as it means that a check of the model is missing."""
    options = sardonyx.RunOptions()
    # A loop that has become endless is no fault, as long as it can be cancelled.
    timer = threading.Timer(SECONDS_TO_CANCEL, setattr, (options, "terminate", True))
    timer.start()
    try:
        sardonyx.InferenceSession(content).run(None, feeds, options)
    except sardonyx.errors.EngineError:
        raise
    except (sardonyx.errors.Fail, MemoryError):
        pass
    finally:
        timer.cancel()


def cap_memory(more_bytes):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))


def try_in_child(originals, seeds):
    """Returns how many of the seeds were begun, and the exit code, which speaks of the last."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if not SANITIZED:  # the sanitizer's options hold its cap
                cap_memory(MOST_BYTES)
            for seed in seeds:
                os.write(writer, b".")
                signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_HANG)
                load_and_run(*damaged_copy(originals, seed))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as progress:
        return len(progress.read()), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def find_faults(originals, seeds):
    """Yields each seed that ends its process, with the cause."""
    while seeds:
        begun, code = try_in_child(originals, seeds[:COPIES_PER_CHILD])
        if code != 0:
            yield seeds[begun - 1], "a hang" if code == -signal.SIGPROF else f"exit code {code}"
        seeds = seeds[begun:]


def from_case(pickled):
    case = pickle.loads(pickled)
    names = (info.name for info in case.model.graph.input)
    return case.model, dict(zip(names, case.data_sets[0][0], strict=False))


def from_files(model, inputs):
    return onnx.load(model), dict(np.load(inputs, allow_pickle=True))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--save", type=Path)
    parser.add_argument("files", nargs="*")
    arguments = parser.parse_args()
    pairs = zip(arguments.files[::2], arguments.files[1::2], strict=True)
    originals = [functools.partial(from_files, *pair) for pair in pairs]
    originals = originals or [functools.partial(from_case, case) for case in load_cases().values()]

    faults = 0
    seeds = range(arguments.first, arguments.first + arguments.count)
    for seed, cause in find_faults(originals, seeds):
        faults += 1
        print(f"seed {seed}: {cause}", flush=True)
        if arguments.save:
            content, feeds = damaged_copy(originals, seed)
            (arguments.save / f"{seed}.onnx").write_bytes(content)
            (arguments.save / f"{seed}.pickle").write_bytes(pickle.dumps(feeds))
    print(f"{len(seeds)} damaged copies, {faults} faults")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
