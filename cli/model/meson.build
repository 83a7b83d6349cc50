cli_sources += files(
  'algebra.c', 'app.c', 'cell.c', 'command.c', 'dataset.c', 'explain.c', 'fit.c', 'fit_action.c',
  'forms.c', 'guide.c', 'header.c', 'implausible.c', 'input_table.c', 'mummi.c', 'predict.c',
  'quantity.c', 'records.c', 'regress.c', 'search.c', 'show.c', 'spread_fit.c', 'statistics.c',
  'counter_logs.c',
)
# Only its header: algebra.c loads the library when a model is fitted.
cli_deps += [dependency('lapacke').partial_dependency(compile_args: true, includes: true), dl]
