"""Operations and their steps. The roles call the steps in order, and `runner` carries out one."""
