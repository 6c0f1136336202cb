"""The manual's recipes for Ray and Spark give the serial values, on real local workers.

Neither library is a dependency, so each test is skipped unless it is installed. The recipes are
fenced as ``py``, which keeps them out of the test that runs every page. Each runs in a process of
its own, as Ray patches joblib for good, and both are kept to the loopback address.
"""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "speed.md").read_text(encoding="utf-8")


def first_block(heading):
    return re.search(r"^```py\w*\n(.*?)^```$", PAGE[PAGE.index(heading) :], re.M | re.S)[1]


def run_recipe(heading, start, check, stop, folder, environment):
    """Run the page's opening example and then a recipe, while a cluster is up."""
    example = first_block("# Run jobs").replace("n_jobs=2", "n_jobs=1")
    body = f"import joblib, numpy as np\n{first_block(heading)}\n{check}"
    script = folder / "recipe.py"
    script.write_text(f"{example}\n{start}\ntry:\n    exec({body!r})\nfinally:\n    {stop}\n")
    command = [sys.executable, str(script)]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.mark.skipif(not find_spec("ray"), reason="ray is not installed")
def test_ray(tmp_path):
    # Without this file, Ray 2.61 asks the clouds' metadata addresses where it is running, even
    # with its dashboard and usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {
        "HOME": str(tmp_path),
        "USERPROFILE": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this makes it use 127.0.0.1, and not look up its route to a public server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    start = (
        "import ray\n"
        "ray.init('local', num_cpus=2, include_dashboard=False, object_store_memory=10**8)"
    )
    check = "assert len(ray._private.state.actors()) >= 2, 'Ray was not used'"
    run_recipe("## Use a Ray cluster", start, check, "ray.shutdown()", tmp_path, environment)


@pytest.mark.skipif(not (find_spec("pyspark") and which("java")), reason="Spark is not installed")
def test_spark(tmp_path):
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    start = (
        "from pyspark.sql import SparkSession\n"
        f"spark = SparkSession.builder.config(map={settings}).getOrCreate()"
    )
    check = "assert table.rdd.getNumPartitions() > 1 and len(explained) == len(X)"
    run_recipe("## Explain a Spark table", start, check, "spark.stop()", tmp_path, environment)
