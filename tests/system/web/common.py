"""What several of the page's tests use."""
MARKUP = "</script><img src=x onerror=alert(1)>&amp;#?%\"'"
SITE_END = 1798761600  # 2027-01-01T00:00:00Z


def job_ids(page):
    return page.js("[...document.querySelectorAll('td:first-child a')]"
                   ".map(link => link.hash.match(/jobs.(.*)[?]/)[1])")


def listed(daemon, query):
    return [run["id"] for run in daemon.get(f"/v1/jobs?fields=id&{query}")["jobs"]]
