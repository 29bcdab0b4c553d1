# What the unit tests and the fuzz targets have in common.
support_include = include_directories('.')
support = declare_dependency(
        link_with: static_library('support', 'asking.c', 'reading.c', 'text.c', include_directories: src_include),
        include_directories: support_include)
