import pytest
from pyspark import cloudpickle

from spark_embed.engine.in_process import InProcessEngine
from spark_embed.engine.spark import SparkEngine
from spark_embed.engine.tasks import task_failures
from tests.engine import contract

cloudpickle.register_pickle_by_value(contract)


def test_in_process():
    contract.check(InProcessEngine())
    contract.check(InProcessEngine(task_cores=2))
    contract.check_uses_both_cores(InProcessEngine(task_cores=2))


def test_on_spark(spark):
    contract.check(SparkEngine(spark))


def test_ctrl_c_is_not_taken_for_the_failure_that_follows_it(spark):
    with pytest.raises(KeyboardInterrupt), task_failures({}):
        try:
            raise KeyboardInterrupt
        finally:
            spark.sparkContext._jsc.noSuchMethod()
