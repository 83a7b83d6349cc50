#include "lib/profile/profile_format.h"
#include "lib/profile/profile_json.h"
#include "lib/profile/run_profile.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *json = json_loadb((const char *)data, size, 0, NULL), *answer = json_object();
    AUTO_RUN struct run *run = run_new();
    run->profile = json ? profile_from_json(json, NULL) : profile_unpack(data, size, NULL);
    if (!run->profile)
        return 0;
    run_summarize_profile(run, run->profile);
    profile_add_members(answer, run->profile, 1);
    json_decref(profile_speedscope_json(answer, "title"));
    json_decref(profile_ranks_json(run->profile));
    json_decref(profile_to_json(run->profile));
    return 0;
}
