SHELL_TESTS += %D%/launchers.sh %D%/networks.sh
EXTRA_DIST += %D%/rig.sh
