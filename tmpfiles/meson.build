configure_file(input: 'app.conf.in', output: 'app.conf', configuration: values,
        install_dir: prefix / 'lib/tmpfiles.d')
