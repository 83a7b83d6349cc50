#include "tests/unit/check.h"

#include "daemon/http/csv.h"

/* The JSON is written with ' for ". */
static void assert_table(const char *json, const char *expected)
{
    AUTO_BUF struct buf text = {0};
    for (; *json; json++)
        buf_putc(&text, *json == '\'' ? '"' : *json);
    AUTO_JSON json_t *rows = json_loads(text.data, 0, NULL);
    assert_non_null(rows);
    buf_clear(&text);
    assert_int_equal(table_add_csv(&text, rows, NULL), 0);
    assert_string_equal(buf_text(&text), expected);
}

static void has_the_columns_of_every_row(UNUSED void **state)
{
    assert_table("[{'id':'a','c':{'x':1,'y':null}},{'id':'b','c':{'z':-2.5},'ok':true}]",
                 "id,c.x,c.y,c.z,ok\na,1,,,\nb,,,-2.5,true\n");
    assert_table("[{'id':1,'c':null},{'id':2,'c':{'x':{'y':3}}}]", "id,c.x.y\n1,\n2,3\n");
    assert_table("[]", "");
}

static void puts_a_list_in_one_cell(UNUSED void **state)
{
    assert_table("[{'a':['1','2'],'b':[],'c':['x y'],'d':[{'k':1}]}]",
                 "a,b,c,d\n1 2,,\"[\"\"x y\"\"]\",\"[{\"\"k\"\":1}]\"\n");
}

static void keeps_text_as_text(UNUSED void **state)
{
    assert_table("[{'a':'\\u001b[2J\\u009b'}]", "a\n\\x1b[2J\\xc2\\x9b\n");
    assert_table("[{'=h':'=1+1','b':'x,\\ny','c':['@a']}]", "'=h,b,c\n'=1+1,\"x,\ny\",'@a\n");
}

static void refuses_too_many_columns(UNUSED void **state)
{
    AUTO_JSON json_t *rows = json_array();
    for (int i = 0; i <= TABLE_COLUMN_LIMIT; i++) {
        char key[16];
        snprintf(key, sizeof(key), "%d", i);
        json_array_append_new(rows, json_pack("{si}", key, i));
    }
    AUTO_BUF struct buf text = {0};
    assert_int_equal(table_add_csv(&text, rows, NULL), -E2BIG);
    assert_int_equal(text.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_the_columns_of_every_row),
        cmocka_unit_test(puts_a_list_in_one_cell),
        cmocka_unit_test(keeps_text_as_text),
        cmocka_unit_test(refuses_too_many_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
