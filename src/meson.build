src_include = include_directories('.')

# The layers, lowest first. Each includes only those before it.
core_sources = []
foreach layer : ['base', 'proto', 'config', 'sys', 'records', 'apps', 'backend', 'routing', 'http', 'server']
        subdir(layer)
endforeach

core_library = static_library('core', core_sources,
        dependencies: [libsystemd, libmicrohttpd, dependency('threads')],
        gnu_symbol_visibility: 'hidden',
        pic: true)
core = declare_dependency(
        link_with: core_library,
        include_directories: src_include,
        dependencies: [libsystemd, libmicrohttpd, dependency('threads')])

subdir('api')
if not meson.is_subproject()
        subdir('cli')
endif
