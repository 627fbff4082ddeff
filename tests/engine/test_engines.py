from pyspark import cloudpickle

from spark_embed.engine.in_process import InProcessEngine
from spark_embed.engine.spark import SparkEngine
from tests.engine import contract

cloudpickle.register_pickle_by_value(contract)


def test_in_process():
    contract.check(InProcessEngine())
    contract.check(InProcessEngine(task_cores=2))
    contract.check_uses_both_cores(InProcessEngine(task_cores=2))


def test_on_spark(spark):
    contract.check(SparkEngine(spark))
