check = dependency('check', required: get_option('tests'))
if not check.found()
        subdir_done()
endif

unit_main = static_library('unit-main', 'main.c', dependencies: check)

# One program for each test-NAME.c, in alphabetical order.
foreach name : [
        'address',
        'app-state',
        'beneath',
        'buffer',
        'conditional',
        'config',
        'config-mistakes',
        'container',
        'control',
        'crash-loop',
        'endpoint',
        'environment',
        'fields',
        'file-names',
        'filesystem',
        'forward',
        'htaccess',
        'instance-state',
        'json',
        'lifecycle',
        'listener',
        'log',
        'loop',
        'read-ahead',
        'reply',
        'request',
        'rollout-state',
        'target',
        'value',
        'wear',
]
        test(name, executable('test-' + name, 'test-' + name + '.c', link_with: unit_main,
                dependencies: [support, core, check]))
endforeach

# The parts of the library.
foreach name : ['form', 'handler-routes']
        test(name, executable('test-' + name, 'test-' + name + '.c', link_with: unit_main, dependencies: [api, check]))
endforeach
test('library', executable('test-library', 'test-library.c', link_with: unit_main, dependencies: [liblull, check]))

# The parts of the command.
test('hints', executable('test-hints', 'test-hints.c', link_with: unit_main, dependencies: [cli, check]))
test('causes', executable('test-causes', 'test-causes.c', link_with: unit_main, dependencies: [support, cli, check]))
test('manifest', executable('test-manifest', 'test-manifest.c', link_with: unit_main, dependencies: [cli, check]))
