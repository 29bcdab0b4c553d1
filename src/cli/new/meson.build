template_strings = configuration_data()
foreach name, text : templates
        template_strings.set('TEMPLATE_' + name.to_upper(),
                '"' + text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"')
endforeach
template_strings.set_quoted('CONFIGURED_PROXY_GROUP', get_option('proxy-group'))
template_strings.set_quoted('SELINUX_LOADER', selinux_folder / 'load')
configure_file(output: 'templates.h', configuration: template_strings)

cli_sources += files(
        'activate.c',
        'advice.c',
        'claim.c',
        'layout.c',
        'new.c',
        'plan.c',
        'proxy.c',
        'remove.c',
        'render.c',
)
