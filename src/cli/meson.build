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
        'check.c',
        'close-ports.c',
        'copy-env.c',
        'exec.c',
        'grant.c',
        'job.c',
        'new.c',
        'logs.c',
        'pause.c',
        'print-proxy.c',
        'reload.c',
        'remove.c',
        'serve.c',
        'set.c',
        'wake.c',
)
subdir('common')
subdir('host')
subdir('systemd')
subdir('site')
subdir('service')
subdir('backup')
subdir('container')
subdir('deploy')
subdir('doctor')
subdir('drill')
subdir('history')
subdir('lease')
subdir('run')
subdir('status')

cli_library = static_library('cli', cli_sources, dependencies: [core, dependency('threads')])
cli = declare_dependency(link_with: cli_library, dependencies: core)

lull = executable('lull', 'main.c', 'no-tls.c', dependencies: cli, install: true)
