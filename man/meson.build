scdoc = find_program('scdoc', required: false, native: true)
if not scdoc.found()
        warning('The manuals need scdoc and are left out.')
        subdir_done()
endif

# Each is made from PAGE.scd.
foreach page : [
        'lull.1',
        'lull.3',
        'lull.conf.5',
        'lull_selinux.8',
]
        custom_target(page,
                input: page + '.scd',
                output: page,
                command: scdoc,
                feed: true,
                capture: true,
                install: true,
                install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
