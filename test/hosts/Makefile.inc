SHELL_TESTS += %D%/launchers.sh
EXTRA_DIST += %D%/rig.sh
