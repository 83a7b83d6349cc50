/* Whatever lib/runs/run_fields.def declares is stored, merged and described. */
#include "lib/runs/merge.h"
#include "lib/util/embedded.h"
#include "tests/unit/runs/stored.h"

extern const struct embedded migrations[];

#define EACH_FIELD(field) for (const struct run_field *field = run_fields; field->name; field++)

static char *read_page(const char *path)
{
    AUTO_FCLOSE FILE *file = fopen(path, "r");
    char *text = NULL;
    assert_true(file && getdelim(&text, &(size_t){0}, '\0', file) > 0);
    return text;
}

static struct run *run_with_everything(void)
{
    struct run *run = run_new();
    EACH_FIELD (field)
        if (field->type == FIELD_TEXT)
            RUN_FIELD(run, field, char *) = xstrdup("{}");
        else
            field_set(run, field, 1);
    return run;
}

static void migrations_are_numbered_without_gaps(UNUSED void **state)
{
    for (int i = 0; migrations[i].name; i++)
        assert_int_equal(strtol(migrations[i].name, NULL, 10), i + 1);
}

static void each_has_a_column_of_its_type(void **state)
{
    static const char *const types[] = {
        [FIELD_TEXT] = "TEXT",   [FIELD_INTEGER] = "INTEGER", [FIELD_TIME] = "INTEGER",
        [FIELD_FIGURE] = "REAL", [FIELD_CHOICE] = "TEXT",
    };
    EACH_FIELD (field) {
        sqlite3_stmt *statement =
            sql_query(*state, "SELECT 1 FROM pragma_table_info('runs') WHERE name = ? AND type = ?",
                      "tt", field_column(field), types[field->type]);
        if (sql_finish(*state, statement, NULL, &failure) != 1)
            fail_msg("a migration in schema/ must add the column %s %s to runs",
                     field_column(field), types[field->type]);
    }
}

static void each_is_described(UNUSED void **state)
{
    AUTO_JSON json_t *api = json_load_file("schema/openapi.json", 0, NULL);
    json_t *members = at_path(api, "components/schemas/RunFields/properties");
    AUTO_FREE char *runs = read_page("docs/runs.md"), *metrics = read_page("docs/prometheus.md");
    EACH_FIELD (field) {
        if (field->hidden)
            continue;
        AUTO_FREE char *name = xasprintf("`%s`", field_json_name(field));
        AUTO_FREE char *metric = xasprintf("`%s`", field->metric ? field->metric : "");
        if (!json_object_get(members, field_json_name(field)))
            fail_msg("RunFields in schema/openapi.json lacks %s", name);
        if (!strstr(runs, name))
            fail_msg("docs/runs.md lacks %s", name);
        if (field->metric && (!field->help || !strstr(metrics, metric)))
            fail_msg("%s needs its help, and a line in docs/prometheus.md", metric);
    }
}

static void each_name_ends_in_its_unit(UNUSED void **state)
{
    static const struct {
        enum field_unit unit;
        const char *ending;
    } units[] = {
        {UNIT_SECONDS, "_s"}, {UNIT_BYTES, "_bytes"}, {UNIT_JOULES, "_j"}, {UNIT_WATTS, "_w"}};
    EACH_FIELD (field)
        for (size_t i = 0; i < ARRAY_LEN(units); i++)
            if ((field->unit == units[i].unit) != streq(strrchr(field->name, '_'), units[i].ending))
                fail_msg("the name and the unit of %s disagree", field->name);
}

static void each_has_a_merge_rule_for_its_type(UNUSED void **state)
{
    AUTO_RUN struct run *node = run_with_everything(), *job = run_merge(node, node);
    EACH_FIELD (field)
        if (field_is_known(job, field) != (field->merge != MERGE_NONE))
            fail_msg("the merge rule of %s does not suit it", field->name);
}

static void each_comes_back_from_the_store(void **state)
{
    AUTO_RUN struct run *run = run_with_everything(), *back = NULL;
    assert_done(runs_put(*state, run, &failure));
    assert_done(runs_get(*state, run->key, 0, &back, &failure));
    EACH_FIELD (field)
        if (field->type == FIELD_TEXT)
            assert_string_equal(RUN_FIELD(back, field, char *), "{}");
        else if (!field->from_store)
            assert_near(field_get(back, field), field_get(run, field), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(migrations_are_numbered_without_gaps),
        DATABASE_TEST(each_has_a_column_of_its_type),
        cmocka_unit_test(each_is_described),
        cmocka_unit_test(each_name_ends_in_its_unit),
        cmocka_unit_test(each_has_a_merge_rule_for_its_type),
        DATABASE_TEST(each_comes_back_from_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
