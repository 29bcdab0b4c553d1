# The SELinux modules of lull and of the shipped service. They are installed as source, to be built against the
# policy of the host.

selinux_folder = prefix / get_option('datadir') / 'lull/selinux'
selinux_values = {
        'NAME': 'app',
        'MODULE': 'lull_app',
        'BIND_TCP': 'false',
        'CONNECT_TCP': 'false',
        'EXECMEM': 'false',
        'CONFIG': (config_folder / 'app.conf').replace('.', '\\x2e'),
        'LULL': (prefix / get_option('bindir') / 'lull').replace('.', '\\x2e'),
        'SHIPPED': selinux_folder,
        'LOCAL': config_folder / 'selinux',
}

install_data('lull.te', 'lull.if', install_dir: selinux_folder)
foreach template, output : {
        'lull.fc.in': 'lull.fc',
        'service.te.in': 'lull_app.te',
        'service.fc.in': 'lull_app.fc',
        'load.in': 'load',
}
        configure_file(input: template, output: output, configuration: selinux_values, install_dir: selinux_folder)
endforeach

# For `lull new`, each template becomes a printf format that takes the listed fields in this order.
selinux_formats = configuration_data()
selinux_formats.set_quoted('SELINUX_LOADER', selinux_folder / 'load')
foreach macro, template : {
        'SELINUX_DROP_IN_FORMAT': {'file': 'service.conf.in', 'fields': ['MODULE']},
        'SELINUX_RULES_FORMAT': {'file': 'service.te.in', 'fields': ['MODULE', 'BIND_TCP', 'CONNECT_TCP', 'EXECMEM']},
        'SELINUX_CONTEXTS_FORMAT': {'file': 'service.fc.in', 'fields': ['MODULE', 'NAME', 'CONFIG']},
}
        text = fs.read(template['file']).replace('%', '%%').replace('\\', '\\\\').replace('\n', '\\n')
        position = 0
        foreach field : template['fields']
                position += 1
                text = text.replace('@' + field + '@', '%' + position.to_string() + '$s')
        endforeach
        selinux_formats.set_quoted(macro, text)
endforeach
configure_file(output: 'selinux-templates.h', configuration: selinux_formats)
selinux_include = include_directories('.')
