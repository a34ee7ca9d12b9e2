SHELL_TESTS += %D%/hello.sh %D%/stencil.sh %D%/wordcount.sh
