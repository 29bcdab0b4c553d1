<?php
// Answers with its own label, through a pattern that PCRE compiles to machine code.
echo preg_replace('/[\0\n]/', '', file_get_contents('/proc/self/attr/current'));
