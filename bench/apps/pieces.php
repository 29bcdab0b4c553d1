<?php
header('Content-Type: text/plain');
for ($piece = 0; $piece < 30; $piece++) {
    echo str_repeat('0123456789abcdef', 64);
}
