#include "lib/analysis/rules/rules.h"
#include "lib/analysis/slow_node.h"

bool rule_slow_node(const struct facts *facts, struct finding *finding)
{
    const struct slow_nodes *slow = facts->run->slow_nodes;
    if (!slow || !slow->count)
        return false;
    AUTO_BUF struct buf hosts = {0};
    for (size_t i = 0; i < slow->count; i++) {
        buf_puts(&finding->message, i ? " " : "");
        slow_node_describe(&slow->items[i], &finding->message);
        if (!slow->items[i].conclusive)
            buf_puts(&finding->message, " It stood out in other jobs too.");
        buf_printf(&hosts, "%s%s", i ? "," : "", slow->items[i].host);
    }
    buf_printf(&finding->summary, "%s %s than its peers", slow->items[0].host,
               slow->items[0].symptom <= SYMPTOM_TIME ? "was slower" : "drew more power");
    buf_printf(&finding->advice,
               "Ask the admins to check the cooling, power cap, clock settings and memory of %s. "
               "Until then, leave %s out, as with sbatch --exclude.",
               hosts.data, slow->count > 1 ? "them" : "it");
    slow_node_add_json(&slow->items[0], finding->evidence);
    json_put(finding->evidence, "hosts", json_text(hosts.data));
    return true;
}
