template_strings = configuration_data()
foreach name, text : templates
        template_strings.set('TEMPLATE_' + name.to_upper(),
                '"' + text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"')
endforeach
template_strings.set_quoted('CONFIGURED_PROXY_GROUP', get_option('proxy-group'))
template_strings.set_quoted('SELINUX_LOADER', selinux_folder / 'load')
configure_file(output: 'templates.h', configuration: template_strings)

# Everything but main(), so that unit tests can link it.
cli_sources = files(
        'ask.c',
        'check.c',
        'choice.c',
        'client.c',
        'options.c',
        'reload.c',
        'selinux.c',
        'serve.c',
        'service.c',
        'shorthand.c',
        'template.c',
        'terminal.c',
)
subdir('deploy')
subdir('doctor')
subdir('drill')
subdir('exec')
subdir('history')
subdir('host')
subdir('new')
subdir('run')
subdir('site')
subdir('status')

cli_library = static_library('cli', cli_sources, dependencies: [core, dependency('threads')])
cli = declare_dependency(link_with: cli_library, dependencies: core)

lull = executable('lull', 'main.c', 'no-tls.c', dependencies: cli, install: true)
