"""A PBS hook for the events execjob_begin, execjob_epilogue and execjob_end.

PBS runs no epilogue script while any hook, such as pbs_cgroups, takes execjob_epilogue. This one
runs ours in its place, on every node of a job.
"""
import subprocess

import pbs  # type: ignore

SCRIPTS = "/usr/local/libexec/coretally"


def tell_daemon() -> None:
    event = pbs.event()
    job = event.job
    script, arguments = "openpbs-prolog", [job.id, job.euser, job.egroup, job.Job_Name]
    if event.type != pbs.EXECJOB_BEGIN:
        # Only the node that ran the job's script knows how it ended.
        status = job.Exit_status if job.in_ms_mom() else None
        script, arguments = "openpbs-epilog", arguments + [None] * 5 + [status]
    hosts = {chunk.split("/")[0] for chunk in str(job.exec_host or "").split("+") if chunk}
    words = ["" if argument is None else str(argument) for argument in arguments]
    facts = {"PBS_NUM_NODES": len(hosts), "PBS_ACCOUNT": job.Account_Name, "PBS_QUEUE": job.queue,
             "PBS_WALLTIME": job.Resource_List["walltime"]}
    subprocess.call([f"{SCRIPTS}/{script}", *words],
                    env={name: str(value) for name, value in facts.items() if value is not None},
                    stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


# An exception would make PBS reject the job.
try:
    tell_daemon()
except Exception as error:
    pbs.logmsg(pbs.LOG_WARNING, f"coretally: {error}")
