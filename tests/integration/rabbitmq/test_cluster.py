"""Three nodes. `make chaos` kills each of them in each operation, a hundred times in all."""

from ansible_collections.outage.recovery.plugins.module_utils._survey.broker import read
from tests.support.node_kills import DEAD_NODE, TASK_NODE, WORK_NODE, Kill, kill_and_resume, through
from tests.support.rabbitmq import VirtualHost, job
from tests.support.rabbitmq_node import NodeCluster
from tests.support.waiting import wait_for

COPIES_OF_THE_SECOND_BATCH = 6


def test_nodes_that_die():
    """One test, since a cluster takes long to start."""
    with NodeCluster() as cluster:
        # For the end of the test. A crash can erase a quorum queue that has only just been made.
        created = VirtualHost(cluster.nodes[0])
        created.declare("work.XQ", "quorum", quorum_initial_group_size=1)
        created.publish("work.XQ", map(job, range(5)))
        created.disconnect()

        for kill in (
            Kill("replay", TASK_NODE, "classic", "classic", False, 1),
            Kill("replay", WORK_NODE, "classic", "classic", True, COPIES_OF_THE_SECOND_BATCH),
            Kill("flush", TASK_NODE, "classic", "quorum", False, 4),
            Kill("restore", DEAD_NODE, "quorum", "quorum", True, 2),
        ):
            result = kill_and_resume(cluster, kill)
            assert (result.lost, result.repeated) == (0, 0), kill

        host = through(created, cluster.nodes[1])
        host.declare("work")
        cluster.nodes[0].stop()
        for options in ({"queues": ["work"]}, {"all_queues": True, **host.managed}):
            (reading,) = read({"url": host.url, **options})
            assert reading.unknown == ["work.XQ cannot be counted: its node is down, or it has no leader"]
            assert "it has no leader" in host.run("replay", run_id=str(len(options)), **options)["msg"]
        cluster.heal()
        wait_for(lambda: not host.run("replay", run_id="1", queues=["work"])["failed"])
        assert host.depths("work", "work.XQ") == [5, 0]
        host.disconnect()
