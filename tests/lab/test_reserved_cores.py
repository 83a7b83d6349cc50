"""Slurm on cgroup v2, with a core kept for the system."""
import pytest

from guest import Guest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[12, 13], ids="debian{}".format)
def booted(request):
    with Guest(cpus=4, release=request.param) as guest:
        guest.run("""
            systemctl stop slurmd slurmctld
            sed -i '/^NodeName=/s/$/ CoreSpecCount=1/' /etc/slurm/slurm.conf
            systemctl start slurmctld slurmd
            until [ "$(sinfo -ho %t)" = idle ]; do sleep 0.5; done""")
        yield guest


@pytest.mark.parametrize("cpus, holds", [(3, True), (2, False)])
def test_a_job_on_all_the_other_cores_holds_the_node(guest, cpus, holds):
    job = guest.run(f"sbatch --parsable --wait -c{cpus} --wrap 'sleep 4'").strip()
    run = guest.get(f"/v1/jobs/{job}")
    assert run["cpu_count"] == cpus
    assert run["held_node_s"] > 3 if holds else run["held_node_s"] == 0
