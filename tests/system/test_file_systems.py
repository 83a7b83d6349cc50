"""NFS's and Lustre's client totals, from files laid out as nfs_show_stats() in Linux and
lprocfs_stats_seq_show() in Lustre print them."""
from gpu_machine import replace
from harness import wait_for
from machine import source, write_tree

MOUNTINFO = """\
22 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw
40 22 0:47 / /home rw,relatime shared:20 - autofs auto.home rw
41 40 0:52 /ada /home/ada rw,relatime shared:21 - nfs4 files:/home/ada rw,vers=4.2
42 40 0:52 /bo /home/bo rw,relatime shared:22 - nfs4 files:/home/bo rw,vers=4.2
43 22 0:53 / /my\\040apps ro,relatime shared:23 - nfs files:/apps ro,vers=3
44 22 0:54 / /proc/fs/nfsd rw,relatime shared:24 - nfsd nfsd rw
"""


def nfs_mount(export, folder, kind, read, written):
    return (f"device files:{export} mounted on {folder} with fstype {kind} statvers=1.1\n"
            "\topts:\trw,vers=4.2\n\tage:\t5000\n\tevents:\t1 2 3 4 5 6 7 8 9\n"
            f"\tbytes:\t{7 * read} {3 * written} 0 0 {read} {written} 11 12 \n"
            "\tRPC iostats version: 1.1  p/v: 100003/4 (nfs)\n\tper-op statistics\n"
            "\t        NULL: 1 1 0 44 24 0 0 0 0\n\n")


def set_nfs(sysfs, home, apps):
    replace(sysfs / "proc/1/mountstats",
            "device /dev/vda mounted on / with fstype ext4\n"
            "device auto.home mounted on /home with fstype autofs\n"
            + nfs_mount("/home/ada", "/home/ada", "nfs4", *home)
            + nfs_mount("/home/bo", "/home/bo", "nfs4", *home)
            + nfs_mount("/apps", "/my\\040apps", "nfs", *apps)
            + "device nfsd mounted on /proc/fs/nfsd with fstype nfsd")


def set_lustre(sysfs, mount, **counters):
    lines = [f"{name:25} 1798000000.123456789 secs.nsecs"
             for name in ("snapshot_time", "start_time", "elapsed_time")]
    lines += [f"{name:25} 9 samples [bytes] 1 4096 {value} 77" if name.endswith("bytes")
              else f"{name:25} {value} samples [usecs] 1 50 999 8888"
              for name, value in counters.items()]
    for folder in "fs", "kernel/debug":
        (sysfs / folder / "lustre/llite" / mount).mkdir(parents=True, exist_ok=True)
    replace(sysfs / "kernel/debug/lustre/llite" / mount / "stats", "\n".join(lines))


def totals(daemon):
    daemon.get("/v1/node")
    return {name: total["value"] for name, total in daemon.job("1")["node_totals"].items()}


def start_holding(start_daemon, sysfs, **options):
    daemon = start_daemon("--sysfs", sysfs, **options)
    daemon.start_job("1")
    wait_for(lambda: set(totals(daemon).values()) == {0}, 60)
    return daemon


def test_each_nfs_file_system_counts_once(start_daemon, sysfs):
    write_tree(sysfs, {"module/nfs/refcnt": 3, "proc/1/mountinfo": MOUNTINFO})
    set_nfs(sysfs, (10**12, 10**9), (500, 0))
    daemon = start_holding(start_daemon, sysfs, script={})
    set_nfs(sysfs, (10**12 + 4000, 10**9 + 300), (520, 0))
    wait_for(lambda: totals(daemon) == {"nfs_read_bytes": 4020, "nfs_write_bytes": 300}, 60)
    assert "ada" not in str(source(daemon, "nfs"))


def test_lustre_mounts_add_up_through_the_helper(start_daemon, sysfs):
    set_lustre(sysfs, "scratch-ffff8f0d5c6e1000", read_bytes=2**50, open=10, seek=5)
    set_lustre(sysfs, "my-work-ffff8f0d5c6e2800")
    daemon = start_holding(start_daemon, sysfs)
    set_lustre(sysfs, "scratch-ffff8f0d5c6e1000", read_bytes=2**50 + 8192, read=2, open=13,
               close=3, seek=50, opencount=9)
    set_lustre(sysfs, "my-work-ffff8f0d5c6e2800", write_bytes=700, getattr=40)
    wait_for(lambda: totals(daemon) == {"lustre_read_bytes": 8192, "lustre_write_bytes": 700,
                                        "lustre_metadata_operations": 46}, 60)
    assert "my-work, scratch" in str(source(daemon, "lustre"))

    (sysfs / "kernel/debug/lustre/llite/my-work-ffff8f0d5c6e2800/stats").unlink()
    wait_for(lambda: totals(daemon) and not source(daemon, "lustre")["available"], 60)
    assert "cannot read the statistics of my-work" in source(daemon, "lustre")["reason"]
