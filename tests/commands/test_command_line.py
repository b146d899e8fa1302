import os
import pty
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

HEADER = '<ir_version: 8, opset_import: ["": 17, "local": 1]>\n'


def model_of(text, **weights):
    model = parser.parse_model(HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def save(model, path, **options):
    onnx.save(model, path, **options)
    return path


def block():
    random = np.random.default_rng(0)
    return model_of(
        """block (float[n, 8, h, w] x) => (float[n, 8] y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, filter)
            b = BatchNormalization(c, gain, shift, shift, gain)
            s = Add(b, x)
            r = Relu(s)
            p = GlobalAveragePool(r)
            y = Flatten(p)
        }""",
        filter=random.standard_normal((8, 8, 3, 3), np.float32) / 8,
        gain=random.uniform(0.5, 2, 8).astype(np.float32),
        shift=random.standard_normal(8, np.float32),
    )


def passthrough(element="float"):
    return model_of(f"same ({element}[a, b, c] x) => ({element}[a, b, c] y) {{ y = Identity(x) }}")


def test_devices_lists_the_host_and_explains_the_rest(tenon, listing):
    host = next(device for device in listing["devices"] if device["name"] == "host:0")
    assert f"with {host['memory_bytes']}B RAM" in host["identity"]
    assert "virtual_memory" in host["features"]
    for plugin in (tenon.program.parents[1] / "lib" / "tenon").glob("libtenon_*.so"):
        name = plugin.stem.removeprefix("libtenon_")
        allowed = name in os.environ.get("TENON_PLUGINS", name)
        has_device = any(device["plugin"] == name for device in listing["devices"])
        has_reason = any(plugin.name in e["path"] and e["reason"] for e in listing["skipped"])
        assert (has_device or has_reason) == allowed


def test_devices_says_why_the_plugin_that_was_asked_for_did_not_load(tenon, tmp_path):
    (tmp_path / "libtenon_acme.so").write_text("not a library")
    tenon.environment["TENON_PLUGIN_PATH"] = str(tmp_path)
    assert "libtenon_acme.so: " in tenon.fails(1, "devices", "--match", "acme")


def test_devices_matches_a_name(tenon):
    assert [d["name"] for d in tenon.json("devices", "--match", " CPU ")["devices"]] == ["host:0"]
    assert "failed to parse the device name" in tenon.fails(1, "devices", "--match", "nonsense")


@pytest.mark.parametrize(
    "precision, bound", [("f32", 1e-5), ("tf32", 2e-3), ("f16", 5e-3), ("bf16", 3e-2)]
)
def test_a_block_matches_onnxruntime(tenon, device, precision, bound):
    inputs = {"x": np.random.default_rng(1).standard_normal((3, 8, 13, 9), np.float32)}
    expected = onnxruntime.InferenceSession(block().SerializeToString()).run(None, inputs)[0]
    (seen,), result = tenon.run(block(), inputs, "--precision", precision, device=device)
    assert np.linalg.norm(seen - expected) <= bound * np.linalg.norm(expected)
    assert (result["device"], result["fallback_ops"]) == (device, 0)
    assert 0 < result["median_ms"] < result["first_result_ms"]


def test_tune_fills_the_cache_for_run(tenon, tmp_path):
    arguments = [save(block(), tmp_path / "m.onnx"), "--device", "host", "--shape", "x=2x8x9x9"]
    tuned = tenon.json("tune", *arguments)
    assert tuned["tuned"] > 0
    assert any("convolution" in row["problem"] and row["winner"] for row in tuned["problems"])
    again = tenon.json("run", *arguments, "--profile")
    assert (again["tuned"], again["cache_hits"] > 0) == (0, True)
    assert all(row["measured_us"] > 0 and row["floor_us"] > 0 for row in again["profile"])


def test_progress_shows_only_on_a_terminal(tenon, tmp_path):
    arguments = [
        "tune",
        save(block(), tmp_path / "m.onnx"),
        "--device",
        "host",
        "--shape",
        "1x8x5x5",
    ]
    reader, terminal = pty.openpty()
    subprocess.run([tenon.program, *arguments], env=tenon.environment, stderr=terminal, check=True)
    assert b"tuning [####" in os.read(reader, 65536)
    assert tenon(*arguments).stderr == ""


@pytest.mark.parametrize(
    "shape", ["x=2x8x5x7", "x=2,8,5,7", "2X8X5X7", " x = (2, 8, 5, 7)", "x=2×8×5×7"]
)
def test_shapes_as_people_type_them(tenon, tmp_path, shape):
    result = tenon.json(
        "run", "--shape", shape, save(block(), tmp_path / "m.onnx"), "--device", "host"
    )
    assert result["outputs"][0]["shape"] == [2, 8]


@pytest.mark.parametrize(
    "status, flags, message",
    [
        (2, ["--shape", "x=1x8xfourx4"], "is not a shape"),
        (2, ["--shape", "x=1x8x-4x4"], "is not a shape"),
        (2, ["--shape", "x=1x8x99999999999999999999x4"], "is not a shape"),
        (2, ["--precision", "f64"], "--precision"),
        (2, ["--repeat", "0"], "--repeat"),
        (1, [], "[n, 8, h, w], so it needs to be given a shape: use --shape"),
        (1, ["--shape", "x=1x3x4x4"], "was given the shape 1x3x4x4"),
        (1, ["--shape", "z=1x8x4x4"], "its inputs are: x"),
        (1, ["--shape", "x=9999999x8x9999999x4"], "above the limit"),
        (1, ["--shape", "x=1x8x4x4", "--device", "host:7"], "host:0"),
        (1, ["--input", "x=absent.npy"], "cannot read absent.npy"),
    ],
)
def test_bad_requests_name_their_cause(tenon, tmp_path, status, flags, message):
    assert message in tenon.fails(status, "run", save(block(), tmp_path / "m.onnx"), *flags)


@pytest.mark.parametrize(
    "contents, message",
    [
        (b"", "empty"),
        (b"a shopping list\n", "not an ONNX model"),
        (block().SerializeToString()[:700], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
    ],
    ids=["empty", "text", "truncated", "pointer"],
)
def test_a_file_that_is_not_a_model(tenon, tmp_path, contents, message):
    (tmp_path / "m.onnx").write_bytes(contents)
    assert message in tenon.fails(1, "run", tmp_path / "m.onnx").removeprefix(f"tenon: {tmp_path}")
    assert "Is a directory" in tenon.fails(1, "run", tmp_path)


def test_all_unsupported_operators_are_named_at_once(tenon):
    model = model_of("m (float[2] x) => (float[2] y) { a = Tan(x) b = Acos(a) y = local.Own(b) }")
    assert "Acos, Tan, local.Own" in tenon.fails(1, *tenon.run_arguments(model, {}))


def test_angles_that_are_constant(tenon):
    angles = np.float32([0.5, -2])
    model = model_of(
        "m (float[2] x) => (float[2] y) { s = Sin(a) c = Cos(a) y = Sum(x, s, c, c) }", a=angles
    )
    (seen,), _ = tenon.run(model, {"x": angles})
    np.testing.assert_allclose(seen, angles + np.sin(angles) + 2 * np.cos(angles), atol=1e-6)


def test_an_unknown_attribute_is_refused(tenon):
    model = model_of("m (float[2] x) => (float[2] y) { y = Relu <twist = 1> (x) }")
    assert "twist" in tenon.fails(1, *tenon.run_arguments(model, {}))


def test_functions_are_inlined_and_cannot_recurse(tenon):
    text = """m (float[2] x) => (float[2] y) {{ y = local.F <slope = 0.5> (x) }}
        <domain: "local", opset_import: ["": 17, "local": 1]>
        F <slope> (a) => (b) {{ b = {} <{}: float = @slope> (a) }}"""
    inputs = {"x": np.float32([-4, 4])}
    assert tenon.run(model_of(text.format("LeakyRelu", "alpha")), inputs)[0][0].tolist() == [-2, 4]
    endless = model_of(text.format("local.F", "slope"))
    assert "nest deeper" in tenon.fails(1, *tenon.run_arguments(endless, inputs))


def test_a_token_out_of_range_is_an_error(tenon):
    model = model_of(
        "m (int64[2] ids) => (float[2] y) { y = Gather(table, ids) }", table=np.float32([1, 2, 3])
    )
    assert "out of range" in tenon.fails(1, *tenon.run_arguments(model, {"ids": np.int64([0, 3])}))


def test_output_names_stay_inside_the_folder(tenon, tmp_path):
    names = ["../up", "/root", "a/b", "a%2Fb", "n" * 300 + "1", "n" * 300 + "2"]
    model = model_of("m (float[2] x) => (float[2] y) { y = Neg(x) }")
    for name in names:
        model.graph.node.append(onnx.helper.make_node("Abs", ["x"], [name]))
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2])
        )
    tenon.json("run", save(model, tmp_path / "m.onnx"), "--output-dir", tmp_path / "new" / "out")
    written = list((tmp_path / "new").rglob("*.npy"))
    assert {file.parent.name for file in written} == {"out"}
    assert len(written) == len(names) + 1


class TestExternalWeights:
    @pytest.fixture
    def model(self, tmp_path):
        (tmp_path / "model").mkdir()
        model = model_of(
            "m (float[3] x) => (float[3] y) { y = Add(x, w) }", w=np.float32([1, 2, 3])
        )
        return save(
            model,
            tmp_path / "model" / "m.onnx",
            save_as_external_data=True,
            location="w.bin",
            size_threshold=0,
        )

    inputs = {"x": np.float32([1, 1, 1])}

    def test_are_read_beside_the_model(self, tenon, model):
        assert tenon.run(model, self.inputs)[0][0].tolist() == [2, 3, 4]

    def test_follow_the_links_of_a_hub_cache(self, tenon, model, tmp_path):
        (tmp_path / "snapshot").mkdir()
        for name in ["m.onnx", "w.bin"]:
            (tmp_path / "snapshot" / name).symlink_to(model.with_name(name))
        assert tenon.run(tmp_path / "snapshot" / "m.onnx", self.inputs)[0][0].tolist() == [2, 3, 4]

    @pytest.mark.parametrize("location", ["../w.bin", "{outside}", "link.bin"])
    def test_outside_its_folder_are_refused(self, tenon, model, tmp_path, location):
        outside = model.with_name("w.bin").rename(tmp_path / "w.bin")
        model.with_name("link.bin").symlink_to(outside)
        proto = onnx.load(model, load_external_data=False)
        proto.graph.initializer[0].external_data[0].value = location.format(outside=outside)
        model.write_bytes(proto.SerializeToString())
        assert "outside the model's folder" in tenon.fails(1, "run", model)

    def test_that_are_short_or_missing_are_named(self, tenon, model):
        model.with_name("w.bin").write_bytes(b"1234")
        assert "w.bin is cut short" in tenon.fails(1, "run", model)
        model.with_name("w.bin").unlink()
        assert "w.bin cannot be read" in tenon.fails(1, "run", model)


class TestNpy:
    def test_every_form_that_numpy_writes(self, tenon, tmp_path):
        random = np.random.default_rng(2)
        for element, wanted in [("float", np.float32), ("int64", np.int64)]:
            model = save(passthrough(element), tmp_path / "m.onnx")
            kinds = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
            for kind in kinds + ["f2", "f4", "f8"] * 3 * (element == "float"):
                values = random.uniform(0 if kind[0] == "u" else -99, 99, random.integers(1, 5, 3))
                array = values.astype(
                    random.choice(["<", ">"]) + kind, order=random.choice(["C", "F"])
                )
                with open(tmp_path / "x.npy", "wb") as file:
                    np.lib.format.write_array(file, array, (int(random.integers(1, 4)), 0))
                (seen,), _ = tenon.run(model, {}, "--input", tmp_path / "x.npy")
                np.testing.assert_array_equal(seen, array.astype(wanted), strict=True)

    @pytest.mark.parametrize(
        "array, message",
        [
            (np.full((1, 1, 1), 0.5), "it holds floats"),
            (np.full((1, 1, 1), 2**31), "2147483648, which int32 cannot hold"),
            (np.full((1, 1, 1), 2**64 - 1, np.uint64), "18446744073709551615"),
            (np.full((1, 1, 1), 1j), "<c16"),
            (np.zeros((1, 1, 1), [("a", "i4")]), "structured"),
        ],
    )
    def test_what_would_lose_values_is_refused(self, tenon, array, message):
        assert message in tenon.fails(1, *tenon.run_arguments(passthrough("int32"), {"x": array}))

    def test_a_header_that_claims_more_than_the_file_holds(self, tenon, tmp_path):
        with open(tmp_path / "x.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (10**4, 10**4, 10**4)}
            np.lib.format.write_array_header_1_0(file, header)
        model = save(passthrough(), tmp_path / "m.onnx")
        assert "cut short" in tenon.fails(1, "run", model, "--input", tmp_path / "x.npy")


def test_a_missing_or_mistyped_subcommand_lists_the_right_ones(tenon):
    assert "devices" in tenon.fails(2)
    assert '"rnu" is not a subcommand' in tenon.fails(2, "rnu", "model.onnx")
    message = tenon.fails(2, "cache", "ls")
    assert '"ls" is not a subcommand' in message and "export" in message


def test_a_file_may_have_an_equals_sign_in_its_name(tenon, tmp_path):
    path = tmp_path / "lr=0.1.npy"
    np.save(path, np.ones((3, 8, 4, 4)))
    for given in path, f"x={path}":
        arguments = [save(block(), tmp_path / "m.onnx"), "--device", "host", "--input", given]
        assert tenon.json("run", *arguments)["outputs"][0]["shape"] == [3, 8]


def test_a_chart_does_not_overwrite_its_trace(tenon, tmp_path):
    trace = tmp_path / "job.trace"
    trace.write_text("a 1 100\n")
    assert "overwrite" in tenon.fails(2, "bench", "pool", "--trace", trace, "--svg", trace)
    assert trace.read_text() == "a 1 100\n"


def test_an_output_does_not_overwrite_an_input(tenon, tmp_path):
    path = tmp_path / f"{block().graph.output[0].name}.npy"
    np.save(path, np.ones((1, 8, 4, 4)))
    arguments = [save(block(), tmp_path / "m.onnx"), "--device", "host", "--input", path]
    assert "overwrite" in tenon.fails(2, "run", *arguments, "--output-dir", tmp_path)
    assert np.load(path).shape == (1, 8, 4, 4)
