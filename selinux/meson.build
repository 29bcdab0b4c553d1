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

# For `lull new`.
templates += {
        'selinux_contexts': fs.read('service.fc.in'),
        'selinux_drop_in': fs.read('service.conf.in'),
        'selinux_lease_contexts': fs.read('lease.fc.in'),
        'selinux_lease_rules': fs.read('lease.te.in'),
        'selinux_nap': fs.read('nap.te.in'),
        'selinux_rules': fs.read('service.te.in'),
        'selinux_secrets': fs.read('secrets.fc.in'),
        'selinux_uses': fs.read('uses.te.in'),
}
