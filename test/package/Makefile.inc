EXTRA_DIST += %D%/package.sh
