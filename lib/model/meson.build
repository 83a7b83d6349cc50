lib_sources += files(
  'effects.c', 'file.c', 'inputs.c', 'model.c', 'question.c', 'scenario.c', 'spread.c', 'what_if.c',
)
