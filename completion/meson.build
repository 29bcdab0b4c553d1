install_data('lull.bash', rename: 'lull', install_dir: get_option('datadir') / 'bash-completion/completions')
