# The shipped service `app`, and the templates that src/cli/service compiles in.

fs = import('fs')
prefix = get_option('prefix')
config_folder = prefix / get_option('sysconfdir') / 'lull'
site_folder = prefix / get_option('datadir') / 'lull/site'

proxy_group = get_option('proxy-group')
foreach candidate : ['www-data', 'nginx', 'http']
        if proxy_group == '' and run_command('getent', 'group', candidate, check: false).returncode() == 0
                proxy_group = candidate
        endif
endforeach
if proxy_group == ''
        warning('No web server group exists, so only root can connect to app.socket. Set -Dproxy-group=.')
        proxy_group = 'root'
endif
summary('proxy group', proxy_group)

templates = {
        'account': fs.read('account.conf.in'),
        'config': fs.read('app.conf.in'),
        'container': fs.read('container@.service.in'),
        'container_network': fs.read('container-network.service.in'),
        'container_socket': fs.read('container.socket.in'),
        'lease_service': fs.read('lease@.service.in'),
        'lease_socket': fs.read('lease.socket.in'),
        'readable': fs.read('readable.service.in'),
        'secrets': fs.read('secrets.service.in'),
        'service': fs.read('app.service.in'),
        'socket': fs.read('app.socket.in'),
        'tmpfiles': fs.read('../tmpfiles/app.conf.in'),
        'uses': fs.read('uses.conf.in'),
        'with': fs.read('with.conf.in'),
}
foreach part : [
        'parts/account-own',
        'parts/account-static',
        'parts/close-ports',
        'parts/mail-none',
        'parts/mail-postfix',
        'parts/nap',
        'parts/nap-system',
        'parts/network-container',
        'parts/network-local',
        'parts/network-none',
        'parts/network-open',
        'parts/network-outbound',
        'parts/network-podman',
        'parts/network-private',
        'parts/network-user-none',
        'parts/network-user-private',
        'parts/runtime-app',
        'parts/runtime-container',
        'parts/runtime-files',
        'parts/runtime-node',
        'parts/runtime-threads',
        'parts/sandbox-app',
        'parts/sandbox-lease',
        'parts/sandbox-outbound',
        'parts/sandbox-system',
        'parts/sandbox-user',
        'parts/share-socket',
        'parts/state',
        'parts/system-calls',
        'proxies/apache',
        'proxies/apache-site',
        'proxies/caddy',
        'proxies/caddy-site',
        'proxies/nginx',
        'proxies/nginx-shared',
        'proxies/nginx-site',
]
        templates += {fs.name(part).underscorify(): fs.read(part + '.in')}
endforeach

account = fs.read('parts/account-dynamic.in').replace('@ACCOUNT_NAME@', 'lull-app')
values = {
        'NAME': 'app',
        'LULL': prefix / get_option('bindir') / 'lull',
        'LULL_PATH': prefix / get_option('bindir') / 'lull',
        'CONFIG': config_folder / 'app.conf',
        'RELOAD': 'lull reload app',
        'IDLE': '5min',
        'RELEASE_LINK': '',
        'APP': '[Route /]\nRoot=' + site_folder,
        'SOCKET': '/run/app/app.sock',
        'SOCKET_FOLDER': '/run/app',
        'SOCKET_USER': 'root',
        'PROXY_GROUP': proxy_group,
        'TMPFILES': 'systemd-tmpfiles',
        'NEEDS': '',
        'REFRESH': '',
        'ENDING': '',
        'SANDBOX': templates['sandbox_system'].replace('@ACCOUNT@', account),
        'SYSTEM_CALLS': templates['system_calls'],
        'NETWORK': templates['network_none'],
        'RUNTIME': templates['runtime_files'],
}

foreach unit : ['app.socket', 'app.service']
        configure_file(input: unit + '.in', output: unit, configuration: values,
                install_dir: prefix / 'lib/systemd/system')
endforeach
default_config = configure_file(input: 'app.conf.in', output: 'app.conf', configuration: values)
meson.add_install_script('install-config.sh', default_config, config_folder / 'app.conf')
install_data('../site/index.html', install_dir: site_folder)
