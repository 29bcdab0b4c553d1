core_sources += files('records.c')
